// The log of the standard normal's cdf, element by element and without a branch. Below -30 its asymptotic series
// takes over (DLMF 7.12.1).
real mixwell_log_Phi(real x) { return std_normal_lcdf(x); }

vector mixwell_log_Phi(vector x) {
  vector[rows(x)] far = square(fmin(x, -30));
  vector[rows(x)] u = inv(far);
  return log(erfc(fmax(x, -30) * (-1 / sqrt2()))) - 0.5 * (far + log(far)) + u .* (2.5 * u - 1)
         + (450 + log(15) + (1 - 2.5 / 900) / 900);
}

// Stan takes a middle category as a difference of two cdfs that may both round to 1. The mirror image of the
// category has the same probability, and one of the two has small cdfs. The outer cutpoints stand for infinity.
real mixwell_ordered_probit(array[] int y, vector eta, vector c) {
  vector[size(y)] below = append_row(-1e10, c)[y];
  vector[size(y)] above = append_row(c, 1e10)[y];
  vector[size(y)] near = fmin(above - eta, eta - below);
  return sum(log_diff_exp(mixwell_log_Phi(near), mixwell_log_Phi(near - (above - below))))
         + 0 * ordered_probit_lpmf(1 | 0, c);
}

real mixwell_ordered_probit(int y, real eta, vector c) {
  if (y <= 1 || y > rows(c)) return ordered_probit_lpmf(y | eta, c);
  real near = fmin(c[y] - eta, eta - c[y - 1]);
  return log_diff_exp(std_normal_lcdf(near), std_normal_lcdf(near - (c[y] - c[y - 1])));
}
