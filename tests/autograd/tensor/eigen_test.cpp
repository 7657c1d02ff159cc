#include "tapegrad/autograd/eigen.h"

#include "support/errors.h"
#include "support/values.h"

namespace tapegrad {
namespace {

TEST(EigenConversion, KeepsRowsAndColumnsInPlace) {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  const Eigen::MatrixXf matrix = to_eigen(x);
  EXPECT_EQ(matrix(0, 2), 3);
  EXPECT_VALUES(from_eigen(matrix), x);
  EXPECT_VALUES(from_eigen(matrix.transpose()), x.transpose(0, 1));
}

TEST(EigenConversion, GivesAVectorOneDimension) {
  const Eigen::VectorXd vector = to_eigen<double>(tensor({1, 2}));
  EXPECT_VALUES(from_eigen(vector), tensor({1, 2}, {.dtype = float64}));
  EXPECT_ERROR(to_eigen(zeros({1, 2, 3})), "to_eigen", "(1, 2, 3)");
}

}  // namespace
}  // namespace tapegrad
