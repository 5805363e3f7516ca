// Hidden Markov models (Rabiner, 1989) and the Kalman filter (West and Harrison, 1997), which stanli lacks.

// NaN unless the rows of `Gamma` and `rho` are simplexes, else 0.
real mixwell_hmm_validity(matrix Gamma, vector rho) {
  matrix[rows(Gamma) + 1, cols(Gamma)] P = append_row(Gamma, rho');
  real worst = fmax(max(abs(P * rep_vector(1, cols(P)) - 1)), -min(P));
  return worst <= 1e-8 ? 0 : not_a_number();
}

real mixwell_hmm_marginal(matrix log_omegas, matrix Gamma, vector rho) {
  real total = mixwell_hmm_validity(Gamma, rho);
  matrix[cols(Gamma), rows(Gamma)] transposed = Gamma';
  vector[rows(rho)] predicted = rho;
  for (t in 1:cols(log_omegas)) {
    vector[rows(rho)] log_omega = log_omegas[:, t];
    real scale = log_sum_exp(log_omega);
    vector[rows(rho)] weights = exp(log_omega - scale) .* predicted;
    real mass = sum(weights);
    total += scale + log(mass);
    predicted = transposed * (weights / mass);
  }
  return total;
}

// Column t has the probabilities of the states, given the observations up to t.
matrix mixwell_hmm_filter(matrix log_omegas, matrix Gamma, vector rho) {
  matrix[rows(rho), cols(log_omegas)] filtered;
  vector[rows(rho)] predicted = rho + mixwell_hmm_validity(Gamma, rho);
  for (t in 1:cols(log_omegas)) {
    vector[rows(rho)] weights = softmax(log_omegas[:, t]) .* predicted;
    filtered[:, t] = weights / sum(weights);
    predicted = Gamma' * filtered[:, t];
  }
  return filtered;
}

matrix mixwell_hmm_hidden_state_prob(matrix log_omegas, matrix Gamma, vector rho) {
  int last = cols(log_omegas);
  matrix[rows(rho), last] P = mixwell_hmm_filter(log_omegas, Gamma, rho);
  vector[rows(rho)] future = rep_vector(1, rows(rho));
  for (back in 1:(last - 1)) {
    future = Gamma * (softmax(log_omegas[:, last - back + 1]) .* future);
    future /= sum(future);
    P[:, last - back] = P[:, last - back] .* future / dot_product(P[:, last - back], future);
  }
  return P;
}

array[] int mixwell_hmm_latent_rng(matrix log_omegas, matrix Gamma, vector rho) {
  int last = cols(log_omegas);
  matrix[rows(rho), last] filtered = mixwell_hmm_filter(log_omegas, Gamma, rho);
  array[last] int states;
  states[last] = categorical_rng(filtered[:, last]);
  for (back in 1:(last - 1)) {
    vector[rows(rho)] weights = filtered[:, last - back] .* Gamma[:, states[last - back + 1]];
    states[last - back] = categorical_rng(weights / sum(weights));
  }
  return states;
}

real mixwell_kalman(matrix y, matrix F, matrix G, matrix V, matrix W, vector m0, matrix C0) {
  vector[rows(G)] m = m0;
  matrix[rows(G), rows(G)] C = C0;
  real total = 0;
  for (t in 1:cols(y)) {
    vector[rows(G)] a = G * m;
    matrix[rows(G), rows(G)] R = G * C * G' + W;
    matrix[cols(F), rows(G)] FR = F' * R;
    matrix[cols(F), cols(F)] Q = FR * F + V;
    matrix[cols(F), cols(F)] L = cholesky_decompose((Q + Q') / 2);
    matrix[cols(F), rows(G)] gain = mdivide_left_tri_low(L, FR);
    vector[cols(F)] residual = mdivide_left_tri_low(L, y[:, t] - F' * a);
    for (i in 1:cols(F)) total -= log(L[i, i]);
    total -= dot_self(residual) / 2;
    m = a + gain' * residual;
    C = (R + R') / 2 - gain' * gain;
  }
  return total - num_elements(y) * log(2 * pi()) / 2;
}

real mixwell_gaussian_dlm_obs_lpdf(matrix y, matrix F, matrix G, matrix V, matrix W, vector m0, matrix C0) {
  return mixwell_kalman(y, F, G, V, W, m0, C0);
}

// The square of the root is NaN for a negative variance.
real mixwell_gaussian_dlm_obs_lpdf(matrix y, matrix F, matrix G, vector V, matrix W, vector m0, matrix C0) {
  return mixwell_kalman(y, F, G, diag_matrix(square(sqrt(V))), W, m0, C0);
}
