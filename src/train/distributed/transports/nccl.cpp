#include <cuda_runtime_api.h>
#include <nccl.h>

#include "core/check.h"
#include "train/distributed/transports/transport.h"

namespace tapegrad::train {
namespace {

void check(ncclResult_t status, const char* call) {
  require(status == ncclSuccess, "{} failed: {}", call, ncclGetErrorString(status));
}

void check(cudaError_t status, const char* call) {
  require(status == cudaSuccess, "{} failed: {}", call, cudaGetErrorString(status));
}

class Nccl final : public Reducer {
 public:
  explicit Nccl(Transport& transport) {
    // The status travels with the id, so that nobody waits for a first process that has failed.
    struct {
      ncclResult_t status = ncclSuccess;
      ncclUniqueId id = {};
    } invitation;
    if (transport.rank() == 0) invitation.status = ncclGetUniqueId(&invitation.id);
    transport.broadcast(&invitation, sizeof invitation, 0);
    check(invitation.status, "ncclGetUniqueId");
    check(ncclCommInitRank(&world_, transport.size(), invitation.id, transport.rank()),
          "ncclCommInitRank");
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  }

  void sum(const Array& x) override {
    check(ncclAllReduce(x.bytes(), x.bytes(), x.numel(),
                        x.dtype() == float64 ? ncclFloat64 : ncclFloat32, ncclSum, world_, stream_),
          "ncclAllReduce");
    check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  }

 private:
  ncclComm_t world_ = nullptr;
  cudaStream_t stream_ = nullptr;
};

}  // namespace

Reducer* tapegrad_start_nccl(Transport& transport) { return new Nccl(transport); }

}  // namespace tapegrad::train
