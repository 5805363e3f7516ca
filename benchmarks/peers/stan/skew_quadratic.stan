data {
  int N, K;
  matrix[N, K] X;
  vector[N] x2, y;
}
parameters {
  vector[K] beta;
  real gamma, log_sigma, alpha;
}
model {
  beta ~ std_normal();
  gamma ~ std_normal();
  log_sigma ~ std_normal();
  alpha ~ std_normal();
  y ~ skew_normal(X * beta + gamma * x2, exp(log_sigma), alpha);
}
