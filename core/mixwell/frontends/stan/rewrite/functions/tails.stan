// Each `NAME_tail` takes the arguments of `NAME_lcdf` and then `up`. It gives the log of P(Y > y) if `up`,
// else that of P(Y <= y). Stan's own function serves where it is accurate, and reports arguments that are not
// valid.

// log(1 - exp(-exp(u))). Below -40 that is u, and above 40 it is 0, to the last digit.
real mixwell_log_inv_cloglog(real u) { return log1m_exp(-exp(fmin(fmax(u, -40), 40))) + (u - fmax(u, -40)); }

vector mixwell_log_inv_cloglog(vector u) {
  return log1m_exp(-exp(fmin(fmax(u, -40), 40))) + (u - fmax(u, -40));
}

// An infinite end would spoil the gradient.
real mixwell_normal_interval(real a, real b, real mu, real sigma) {
  real from = fmax(a, -1e100);
  real to = fmin(b, 1e100);
  return from > mu ? log_diff_exp(normal_lccdf(from | mu, sigma), normal_lccdf(to | mu, sigma))
                   : log_diff_exp(normal_lcdf(to | mu, sigma), normal_lcdf(from | mu, sigma));
}

// Stan's incomplete gamma and beta functions, and their gradients above all, lose digits when a tail is below
// exp(-this), by Chernoff's bound, or when the shapes are above that.
real mixwell_far_exponent() { return 6; }
real mixwell_large_shape() { return 100; }

int mixwell_gamma_is_hard(real a, real x) {
  if (!(a > 0 && x > 0 && x < positive_infinity())) return 0;
  return a > mixwell_large_shape() || x - a - a * log(x / a) > mixwell_far_exponent();
}

// `x` and `y` add up to 1. Both are given, since the smaller has digits that the other lacks.
int mixwell_beta_is_hard(real a, real b, real x, real y) {
  if (!(a > 0 && b > 0 && x > 0 && y > 0)) return 0;
  return a + b > mixwell_large_shape()
         || a * log(a / (a + b) / x) + b * log(b / (a + b) / y) > mixwell_far_exponent();
}

// The regularised incomplete gamma function: a series below the mean (DLMF 8.7.1), and a continued fraction
// above it (DLMF 8.9.2) by Lentz's method. The fraction ends early for a whole `a`, but its derivative does
// not, so `rest` follows what the terms would add for an `a` close by.
real mixwell_log_gamma(real a, real x, int up) {
  real result = a * log(x) - x - lgamma(a);
  real n = 0;
  if (x < a + 1) {
    real term = 1 / a;
    real total = term;
    while (term > 1e-15 * total) {
      n += 1;
      term *= x / (a + n);
      total += term;
    }
    result += log(total);
    return up ? log1m_exp(result) : result;
  }
  real c = 0;
  real d = 1 / (x + 1 - a);
  real fraction = d;
  real rest = 1;
  while (rest > 1e-14) {
    n += 1;
    real next_d = 1 / (x + 1 - a + 2 * n + n * (a - n) * d);
    rest *= n * fmax(abs(a - n), 1) * d * next_d;
    d = next_d;
    c = 1 / (x + 1 - a + 2 * n + n * (a - n) * c);
    fraction *= d / c;
  }
  result += log(fraction);
  return up ? result : log1m_exp(result);
}

// The regularised incomplete beta function below the mean, by its continued fraction (DLMF 8.17.22).
real mixwell_log_lower_beta(real a, real b, real x, real y) {
  real c = 1;
  real d = 1 / (1 - (a + b) * x / (a + 1));
  real fraction = d;
  real rest = 1;
  real m = 0;
  while (rest > 1e-14) {
    m += 1;
    real scale = x / (a + 2 * m);
    real even = m * (b - m) * scale / (a + 2 * m - 1);
    real odd = -(a + m) * (a + b + m) * scale / (a + 2 * m + 1);
    real half_d = 1 / (1 + even * d);
    real half_c = 1 + even / c;
    real next_d = 1 / (1 + odd * half_d);
    rest *= abs(m * fmax(abs(b - m), 1) * scale / (a + 2 * m - 1) * odd * d * square(half_d) * next_d);
    d = next_d;
    c = 1 + odd / half_c;
    fraction *= half_d * half_c * d * c;
  }
  return (x < 0.5 ? a * log(x) + b * log1m(x) : a * log1m(y) + b * log(y)) - lbeta(a, b) + log(fraction / a);
}

real mixwell_log_beta(real a, real b, real x, real y, int up) {
  int flip = x * (a + b + 2) > a + 1;
  real smaller = mixwell_log_lower_beta(flip ? b : a, flip ? a : b, flip ? y : x, flip ? x : y);
  return flip == up ? smaller : log1m_exp(smaller);
}

real mixwell_gamma_tail(real y, real a, real rate, int up) {
  if (y > 0 && !is_inf(y) && mixwell_gamma_is_hard(a, rate * y)) return mixwell_log_gamma(a, rate * y, up);
  return up ? gamma_lccdf(y | a, rate) : gamma_lcdf(y | a, rate);
}

real mixwell_chi_square_tail(real y, real nu, int up) {
  if (mixwell_gamma_is_hard(nu / 2, y / 2)) return mixwell_log_gamma(nu / 2, y / 2, up);
  return up ? chi_square_lccdf(y | nu) : chi_square_lcdf(y | nu);
}

real mixwell_inv_gamma_tail(real y, real a, real scale, int up) {
  if (y > 0 && mixwell_gamma_is_hard(a, scale / y)) return mixwell_log_gamma(a, scale / y, !up);
  return up ? inv_gamma_lccdf(y | a, scale) : inv_gamma_lcdf(y | a, scale);
}

real mixwell_inv_chi_square_tail(real y, real nu, int up) {
  return mixwell_inv_gamma_tail(y, nu / 2, 0.5, up);
}

real mixwell_scaled_inv_chi_square_tail(real y, real nu, real s, int up) {
  return mixwell_inv_gamma_tail(y, nu / 2, nu * s * abs(s) / 2, up);
}

// Counts go through the gamma and beta functions even in the centre, because stanli unrolls a loop that gives
// integers to a density in a branch. A count of 0, as in zero truncation, has a closed form.
real mixwell_count_tail_at_zero(real log_zero, int up) { return up ? log1m_exp(log_zero) : log_zero; }

// Above this rate, a count's log probability and its lower tail round to the same number. Truncation subtracts
// one from the other, which would make a false mode, so there the tail does underflow.
real mixwell_largest_rate() { return 1e12; }

real mixwell_poisson_tail(real k, real rate, int up) {
  if (k < 0 || rate > mixwell_largest_rate()) return up ? 0 : negative_infinity();
  if (k == 0 && rate > 0) return mixwell_count_tail_at_zero(-rate, up);
  return mixwell_gamma_tail(rate, k + 1, 1, !up);
}

// On a whole array Stan's own function is much faster, and accurate until it underflows.
real mixwell_poisson_tail(array[] int k, vector x, int up) {
  vector[size(k)] a = fmax(to_vector(k) + 1, 0);
  real exponent = size(k) == 0 ? 0 : min(a) == 0 ? 1000 : max(x - a - a .* log(fmax(x, 1e-300) ./ a));
  real total = 0;
  if (exponent < 500) {
    total = up ? poisson_lccdf(k | x) : poisson_lcdf(k | x);
  } else {
    int i = 1;
    while (i <= rows(a)) {
      int has_digits = a[i] > 0 && x[i] <= mixwell_largest_rate();
      total += has_digits ? mixwell_gamma_tail(x[i], a[i], 1, !up) : up ? 0 : negative_infinity();
      i += 1;
    }
  }
  return total;
}

real mixwell_beta_pair(real a, real b, real x, real y, int up) {
  if (mixwell_beta_is_hard(a, b, x, y)) return mixwell_log_beta(a, b, x, y, up);
  if (x == 0 || y == 0) return (x == 0) == up ? 0 : negative_infinity();
  return up ? beta_lcdf(y | b, a) : beta_lcdf(x | a, b);
}

real mixwell_beta_tail(real y, real a, real b, int up) { return mixwell_beta_pair(a, b, y, 1 - y, up); }

real mixwell_beta_proportion_tail(real y, real mu, real kappa, int up) {
  return mixwell_beta_tail(y, mu * kappa, (1 - mu) * kappa, up);
}

real mixwell_binomial_tail(real k, real n, real p, int up) {
  if (k < 0 || k >= n) return (k < 0) == up ? 0 : negative_infinity();
  if (k == 0 && p > 0 && p < 1) return mixwell_count_tail_at_zero(n * log1m(p), up);
  return mixwell_beta_pair(k + 1, n - k, p, 1 - p, !up);
}

real mixwell_neg_binomial_tail(real k, real a, real b, int up) {
  if (k < 0) return up ? 0 : negative_infinity();
  if (k == 0 && a > 0 && b > 0) return mixwell_count_tail_at_zero(-a * log1p(1 / b), up);
  return mixwell_beta_pair(a, k + 1, b / (1 + b), 1 / (1 + b), up);
}

real mixwell_neg_binomial_2_tail(real k, real mu, real phi, int up) {
  return mixwell_neg_binomial_tail(k, phi, phi / mu, up);
}

real mixwell_student_t_tail(real y, real nu, real mu, real sigma, int up) {
  if (is_inf(y)) return (y < 0) == up ? 0 : negative_infinity();
  real r = square((y - mu) / sigma) / nu;
  if (sigma > 0 && (nu > mixwell_large_shape() ? r > 0 : nu / 2 * log1p(r) > mixwell_far_exponent())) {
    real smaller = mixwell_log_beta(nu / 2, 0.5, 1 / (1 + r), r / (1 + r), 0) - log(2);
    return (y > mu) == up ? smaller : log1m_exp(smaller);
  }
  return up ? student_t_lccdf(y | nu, mu, sigma) : student_t_lcdf(y | nu, mu, sigma);
}

real mixwell_exp_mod_normal_tail(real y, real mu, real sigma, real rate, int up) {
  if (is_inf(y)) return (y < 0) == up ? 0 : negative_infinity();
  real v = rate * sigma;
  real shifted = square(v) / 2 - square(sqrt(rate)) * (y - mu) + normal_lcdf(y - v * sigma | mu, sigma);
  return up ? log_sum_exp(normal_lccdf(y | mu, sigma), shifted)
            : log_diff_exp(normal_lcdf(y | mu, sigma), shifted);
}

// Far out, the density is integrated by the double-exponential rule (Takahasi and Mori, 1974), in units of
// the distance over which it falls by a factor of e.
real mixwell_skew_normal_tail(real y, real xi, real omega, real alpha, int up) {
  if (is_inf(y)) return (y < 0) == up ? 0 : negative_infinity();
  real z = abs(y - xi) / omega;
  real skew = y > xi ? alpha : -alpha;
  real curvature = 1 + square(fmin(skew, 0));
  if (omega > 0 && square(z) * curvature / 2 > mixwell_far_exponent()) {
    real smaller = negative_infinity();
    real t = -3.75;
    while (t < 4) {
      t += 0.25;
      real x = z + exp(t - exp(-t)) / (z * curvature);
      smaller = log_sum_exp(smaller, t - exp(-t) + log1p_exp(-t) - square(x) / 2 + std_normal_lcdf(skew * x));
    }
    smaller -= log(2 * sqrt(2 * pi()) * z * curvature);
    return (y > xi) == up ? smaller : log1m_exp(smaller);
  }
  return up ? skew_normal_lccdf(y | xi, omega, alpha) : skew_normal_lcdf(y | xi, omega, alpha);
}

// By the tanh-sinh rule, from the variate to the nearer end of the circle.
real mixwell_von_mises_tail(real y, real mu, real kappa, int up) {
  real x = abs(y - mu);
  if (x < pi() && kappa * (1 - cos(x)) > mixwell_far_exponent()) {
    vector[129] t = linspaced_vector(129, -3.2, 3.2);
    vector[129] u = pi() * sinh(t);
    vector[129] weights = log(0.05 * pi() * cosh(t)) + log_inv_logit(u) + log1m_inv_logit(u);
    real smaller = log_sum_exp(weights + kappa * (cos(x + (pi() - x) * inv_logit(u)) - 1))
                   + log(pi() - x) + von_mises_lpdf(0 | 0, kappa);
    return (y > mu) == up ? smaller : log1m_exp(smaller);
  }
  return up ? von_mises_lccdf(y | mu, kappa) : von_mises_lcdf(y | mu, kappa);
}

// The probabilities are summed, each from the one before.
real mixwell_beta_binomial_tail(int k, int n, real a, real b, int up) {
  if (k < 0 || k >= n) return (k < 0) == up ? 0 : negative_infinity();
  real term = beta_binomial_lpmf(up * (k + 1) | n, a, b);
  real total = term;
  for (j in (up ? k + 1 : 0):(up ? n - 1 : k - 1)) {
    term += log((n - j) * (j + a) / ((j + 1) * (n - j - 1 + b)));
    total = log_sum_exp(total, term);
  }
  return fmin(total, 0);
}

real mixwell_beta_neg_binomial_tail(int k, real r, real a, real b, int up) {
  if (k < 0) return up ? 0 : negative_infinity();
  real term = beta_neg_binomial_lpmf(0 | r, a, b);
  real below = term;
  for (j in 0:(k - 1)) {
    term += log((j + r) * (j + b) / ((j + 1) * (j + r + a + b)));
    below = log_sum_exp(below, term);
  }
  if (below < -exp(-mixwell_far_exponent())) return up ? log1m_exp(below) : below;
  return up ? beta_neg_binomial_lccdf(k | r, a, b) : beta_neg_binomial_lcdf(k | r, a, b);
}

real mixwell_pareto_tail(real y, real least, real a, int up) {
  if (!(y > least && least > 0 && a > 0)) return up ? pareto_lccdf(y | least, a) : pareto_lcdf(y | least, a);
  if (is_inf(y)) return up ? negative_infinity() : 0;
  return up ? -a * log(y / least) : log1m_exp(-a * log(y / least));
}

real mixwell_pareto_type_2_tail(real y, real mu, real scale, real a, int up) {
  if (up || !(y > mu && scale > 0 && a > 0)) {
    return up ? pareto_type_2_lccdf(y | mu, scale, a) : pareto_type_2_lcdf(y | mu, scale, a);
  }
  return is_inf(y) ? 0 : log1m_exp(-a * log1p((y - mu) / scale));
}

// Past the upper end, Stan gives the values that belong below the lower one.
real mixwell_uniform_tail(real y, real a, real b, int up) {
  if (y >= b && b > a) return up ? negative_infinity() : 0;
  return up ? uniform_lccdf(y | a, b) : uniform_lcdf(y | a, b);
}

real mixwell_discrete_range_tail(int k, int a, int b, int up) {
  if (a > b) reject("discrete_range: the lower bound is above the upper one");
  return log(fmin(fmax(up ? b - k : k - a + 1, 0) / (b - a + 1.0), 1));
}

// Accurate in Stan, but only for one element at a time.

real mixwell_bernoulli_tail(int k, real p, int up) {
  return up ? bernoulli_lccdf(k | p) : bernoulli_lcdf(k | p);
}

real mixwell_yule_simon_tail(int k, real a, int up) {
  if (k < 1) return up ? 0 : negative_infinity();
  return up ? yule_simon_lccdf(k | a) : yule_simon_lcdf(k | a);
}
