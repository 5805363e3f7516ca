data {
  int N, K;
  matrix[N, K] X;
  vector[N] y;
  int J;
  array[N] int group;
}
parameters {
  real mu_alpha;
  real<lower=0> sigma_alpha, sigma_y;
  vector[K] beta;
  vector[J] alpha;
}
model {
  mu_alpha ~ normal(0, 10);
  sigma_alpha ~ std_normal();
  sigma_y ~ std_normal();
  beta ~ normal(0, 10);
  alpha ~ normal(mu_alpha, sigma_alpha);
  y ~ normal_id_glm(X, alpha[group], beta, sigma_y);
}
