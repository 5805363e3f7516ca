data {
  int N, K;
  matrix[N, K] X;
  array[N] int y;
}
parameters {
  vector[K] beta;
  ordered[4] cuts;
}
model {
  beta ~ std_normal();
  cuts ~ normal(0, 3);
  y ~ ordered_logistic_glm(X, beta, cuts);
}
