#pragma once

#include "tapegrad/nn/activations.h"
#include "tapegrad/nn/attention.h"
#include "tapegrad/nn/containers.h"
#include "tapegrad/nn/conv.h"
#include "tapegrad/nn/init.h"
#include "tapegrad/nn/linear.h"
#include "tapegrad/nn/lora.h"
#include "tapegrad/nn/module.h"
#include "tapegrad/nn/norm.h"
#include "tapegrad/nn/resample.h"
#include "tapegrad/nn/resblock.h"
#include "tapegrad/nn/weighted.h"
