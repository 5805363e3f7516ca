data {
  int N, J;
  vector[N] x;
  array[N] int group, y;
}
parameters {
  real mu_a, mu_b;
  real<lower=0> tau_a, tau_b;
  vector[J] z_a, z_b;
}
transformed parameters {
  vector[J] a = mu_a + tau_a * z_a;
  vector[J] b = mu_b + tau_b * z_b;
}
model {
  mu_a ~ normal(0, 2);
  mu_b ~ normal(0, 2);
  tau_a ~ std_normal();
  tau_b ~ std_normal();
  z_a ~ std_normal();
  z_b ~ std_normal();
  y ~ bernoulli_logit(a[group] + b[group] .* x);
}
