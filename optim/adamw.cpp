#include "tapegrad/optim/adamw.h"

namespace tapegrad::optim {

AdamWRule::AdamWRule(const Options& options)
    : AdamRule("AdamW", kernels::UpdateRule::Kind::adamw,
               {.lr = options.lr,
                .betas = options.betas,
                .eps = options.eps,
                .weight_decay = options.weight_decay}) {}

}  // namespace tapegrad::optim
