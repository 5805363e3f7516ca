// Random number generators that stanli lacks. Most are transforms of ones that it has, which check the
// arguments.

real mixwell_beta_proportion_rng(real mu, real kappa) { return beta_rng(mu * kappa, (1 - mu) * kappa); }

real mixwell_exp_mod_normal_rng(real mu, real sigma, real rate) {
  return normal_rng(mu, sigma) + exponential_rng(rate);
}

real mixwell_frechet_rng(real a, real sigma) { return 1 / weibull_rng(a, 1 / sigma); }
real mixwell_inv_chi_square_rng(real nu) { return 1 / chi_square_rng(nu); }
real mixwell_loglogistic_rng(real scale, real shape) { return exp(logistic_rng(log(scale), 1 / shape)); }
real mixwell_pareto_rng(real least, real a) { return exp(log(least) + exponential_rng(a)); }

real mixwell_pareto_type_2_rng(real mu, real scale, real a) {
  return mu + exponential_rng(gamma_rng(a, scale));
}

real mixwell_rayleigh_rng(real sigma) { return weibull_rng(2, sqrt2() * sigma); }
real mixwell_scaled_inv_chi_square_rng(real nu, real s) { return 1 / gamma_rng(nu / 2, nu * s * abs(s) / 2); }

real mixwell_skew_double_exponential_rng(real mu, real sigma, real tau) {
  return mu + exponential_rng(2 * tau / sigma) - exponential_rng(2 * (1 - tau) / sigma);
}

real mixwell_skew_normal_rng(real xi, real omega, real alpha) {
  real scale = omega / sqrt(1 + square(alpha));
  return normal_rng(xi, scale) + alpha * abs(normal_rng(0, scale));
}

// Best and Fisher (1979). The result is within pi of the mean, taken in [0, 2 pi), as in Stan.
real mixwell_von_mises_rng(real mu, real kappa) {
  if (!(kappa >= 0) || is_inf(kappa)) reject("von_mises_rng: Scale parameter is ", kappa);
  real centre = mu - 2 * pi() * floor(mu / (2 * pi()));
  if (kappa < 1e-8) return centre + uniform_rng(-pi(), pi());
  real r = (1 + sqrt(1 + 4 * square(kappa))) / (2 * kappa);
  real f = 0;
  real excess = -1;
  while (excess < 0) {
    real z = cos(uniform_rng(0, pi()));
    f = (1 + r * z) / (r + z);
    excess = log(kappa * (r - f) / uniform_rng(0, 1)) + 1 - kappa * (r - f);
  }
  return centre + (2 * bernoulli_rng(0.5) - 1) * acos(fmin(fmax(f, -1), 1));
}

// A gamma draw with a small shape can be 0, which `poisson_rng` refuses.
int mixwell_neg_binomial_rng(real a, real b) { return poisson_rng(fmax(gamma_rng(a, b), 1e-300)); }
int mixwell_yule_simon_rng(real a) { return 1 + mixwell_neg_binomial_rng(1, 1 / expm1(exponential_rng(a))); }
int mixwell_discrete_range_rng(int a, int b) { return a + mixwell_to_int(uniform_rng(0, b + 1.0 - a)); }

int mixwell_beta_neg_binomial_rng(real r, real a, real b) {
  return mixwell_neg_binomial_rng(r, gamma_rng(a, 1) / gamma_rng(b, 1));
}

int mixwell_hypergeometric_rng(int n, int a, int b) {
  if (n < 0 || a < 0 || b < 0 || n > a + b) {
    reject("hypergeometric_rng: cannot draw ", n, " of ", a, " and ", b);
  }
  int successes = 0;
  for (i in 1:n) successes += bernoulli_rng((a - successes) / (a + b - i + 1.0));
  return successes;
}

int mixwell_cutpoints_below(real latent, vector c) {
  int count = 0;
  for (k in 1:rows(c)) {
    if (k > 1 && !(c[k] > c[k - 1])) reject("The cutpoints are not ordered: ", c);
    count += latent > c[k];
  }
  return count;
}

int mixwell_ordered_logistic_rng(real eta, vector c) {
  return 1 + mixwell_cutpoints_below(logistic_rng(eta, 1), c);
}

int mixwell_ordered_probit_rng(real eta, vector c) {
  return 1 + mixwell_cutpoints_below(normal_rng(eta, 1), c);
}

array[] int mixwell_multinomial_rng(vector theta, int n) {
  if (!(abs(sum(theta) - 1) <= 1e-8 && min(theta) >= 0)) reject("multinomial_rng: not a simplex: ", theta);
  array[rows(theta)] int counts;
  vector[rows(theta)] mass_left = reverse(cumulative_sum(reverse(theta)));
  int left = n;
  for (k in 1:rows(theta)) {
    counts[k] = binomial_rng(left, theta[k] / fmax(mass_left[k], 1e-300));
    left -= counts[k];
  }
  return counts;
}

array[] int mixwell_multinomial_logit_rng(vector gamma, int n) {
  return mixwell_multinomial_rng(softmax(gamma), n);
}

array[] int mixwell_dirichlet_multinomial_rng(vector a, int n) {
  return mixwell_multinomial_rng(dirichlet_rng(a), n);
}

array[] int mixwell_bernoulli_logit_glm_rng(matrix x, vector alpha, vector beta) {
  return bernoulli_logit_rng(alpha + x * beta);
}

vector mixwell_multi_student_t_cholesky_rng(real nu, vector mu, matrix L) {
  return mu + multi_normal_cholesky_rng(rep_vector(0, rows(L)), L) * sqrt(nu / chi_square_rng(nu));
}

vector mixwell_multi_student_t_rng(real nu, vector mu, matrix S) {
  return mixwell_multi_student_t_cholesky_rng(nu, mu, cholesky_decompose(S));
}

// Bartlett's decomposition.
matrix mixwell_wishart_cholesky_rng(real nu, matrix L) {
  matrix[rows(L), rows(L)] A = rep_matrix(0, rows(L), rows(L));
  for (i in 1:rows(L)) {
    for (j in 1:(i - 1)) A[i, j] = normal_rng(0, 1);
    A[i, i] = sqrt(chi_square_rng(nu - i + 1));
  }
  return L * A;
}

matrix mixwell_wishart_rng(real nu, matrix S) {
  return tcrossprod(mixwell_wishart_cholesky_rng(nu, cholesky_decompose(S)));
}

matrix mixwell_inv_wishart_rng(real nu, matrix S) {
  matrix[rows(S), rows(S)] A = mixwell_wishart_cholesky_rng(nu, diag_matrix(rep_vector(1, rows(S))));
  return crossprod(mdivide_left_tri_low(A, cholesky_decompose(S)'));
}

matrix mixwell_inv_wishart_cholesky_rng(real nu, matrix L) {
  return cholesky_decompose(mixwell_inv_wishart_rng(nu, tcrossprod(L)));
}

// The vine method of Lewandowski, Kurowicka and Joe (2009).
matrix mixwell_lkj_corr_cholesky_rng(int K, real eta) {
  if (!(eta > 0)) reject("lkj_corr_rng: Shape parameter is ", eta);
  matrix[K, K] L = rep_matrix(0, K, K);
  for (i in 1:K) {
    real left = 1;
    for (j in 1:(i - 1)) {
      real partial = 2 * beta_rng(eta + (K - 1 - j) / 2.0, eta + (K - 1 - j) / 2.0) - 1;
      L[i, j] = partial * sqrt(left);
      left *= 1 - square(partial);
    }
    L[i, i] = sqrt(left);
  }
  return L;
}

matrix mixwell_lkj_corr_rng(int K, real eta) { return tcrossprod(mixwell_lkj_corr_cholesky_rng(K, eta)); }
