data {
  int N, K;
  matrix[N, K] X;
  array[N] int y;
  vector[N] log_exposure;
}
parameters {
  real alpha;
  vector[K] beta;
  real<lower=0> phi;
}
model {
  alpha ~ normal(0, 2);
  beta ~ std_normal();
  phi ~ gamma(2, 0.1);
  y ~ neg_binomial_2_log_glm(X, alpha + log_exposure, beta, phi);
}
