// Trains the GAN of dcgan.h on Fashion-MNIST, into the run runs/dcgan, and writes dcgan.png. Run
// again, it goes on from its checkpoint.

#include "dcgan.h"

#include "example.h"

namespace tg = tapegrad;

namespace {

bool report(const tg::train::Status& status) {
  if (status.step % 100 == 0 && status.loss) {
    std::cout << "step " << status.step << "  loss " << *status.loss << std::endl;
  }
  return true;
}

void train(const example::Arguments& arguments) {
  const std::string run = "runs/dcgan";
  tg::train::fit({.task = "dcgan",
                  .data = *arguments.data,
                  .out = run,
                  .resume = true,
                  .steps = arguments.steps},
                 {.on_step = report}, dcgan::make);
  dcgan::draw(tg::SavedModel::load(run).weights, "dcgan.png");
  std::cout << "wrote dcgan.png\n";
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, {.data = example::fashion_mnist, .steps = 1000}, train);
}
