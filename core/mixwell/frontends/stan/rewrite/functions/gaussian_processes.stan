// Covariance functions that stanli lacks: those between two sets of points, the periodic one and the dot
// product.

// One point in each row.
matrix mixwell_points(array[] real x) { return rep_matrix(to_vector(x), 1); }

matrix mixwell_points(array[] vector x) {
  matrix[size(x), size(x) ? rows(x[1]) : 0] X;
  for (i in 1:size(x)) X[i] = x[i]';
  return X;
}

// The floor keeps the gradient of the root finite between a point and itself.
matrix mixwell_scaled(matrix X, matrix Y, vector scales) {
  matrix[rows(X), rows(Y)] D = rep_matrix(1e-300, rows(X), rows(Y));
  if (rows(X) > 0 && rows(Y) > 0) {
    if (cols(X) != cols(Y) || cols(X) != rows(scales)) {
      reject("The points and length scales must match in size.");
    }
    for (d in 1:cols(X)) {
      D += square((rep_matrix(X[:, d], rows(Y)) - rep_matrix(Y[:, d]', rows(X))) / square(sqrt(scales[d])));
    }
  }
  return sqrt(D);
}

matrix mixwell_distances(matrix X, matrix Y, real scale) {
  return mixwell_scaled(X, Y, rep_vector(scale, cols(X)));
}

matrix mixwell_distances(matrix X, matrix Y, array[] real scales) {
  return mixwell_scaled(X, Y, to_vector(scales));
}

// Of distances in units of the length scale. The fourth power of the root is NaN for a negative `sigma`.
matrix mixwell_exp_quad(matrix R, real sigma) { return sqrt(sigma) ^ 4 * exp(-square(R) / 2); }
matrix mixwell_exponential(matrix R, real sigma) { return sqrt(sigma) ^ 4 * exp(-R); }

matrix mixwell_matern32(matrix R, real sigma) {
  return sqrt(sigma) ^ 4 * (1 + sqrt(3) * R) .* exp(-sqrt(3) * R);
}

matrix mixwell_matern52(matrix R, real sigma) {
  return sqrt(sigma) ^ 4 * (1 + sqrt(5) * R + 5 * square(R) / 3) .* exp(-sqrt(5) * R);
}

matrix mixwell_gp_exp_quad_cov(array[] real x, array[] real y, real sigma, real scale) {
  return mixwell_exp_quad(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_exp_quad_cov(array[] vector x, array[] vector y, real sigma, real scale) {
  return mixwell_exp_quad(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_exp_quad_cov(array[] vector x, array[] vector y, real sigma, array[] real scale) {
  return mixwell_exp_quad(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_exponential_cov(array[] real x, array[] real y, real sigma, real scale) {
  return mixwell_exponential(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_exponential_cov(array[] vector x, array[] vector y, real sigma, real scale) {
  return mixwell_exponential(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_exponential_cov(array[] vector x, array[] vector y, real sigma, array[] real scale) {
  return mixwell_exponential(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_matern32_cov(array[] real x, array[] real y, real sigma, real scale) {
  return mixwell_matern32(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_matern32_cov(array[] vector x, array[] vector y, real sigma, real scale) {
  return mixwell_matern32(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_matern32_cov(array[] vector x, array[] vector y, real sigma, array[] real scale) {
  return mixwell_matern32(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_matern52_cov(array[] real x, array[] real y, real sigma, real scale) {
  return mixwell_matern52(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_matern52_cov(array[] vector x, array[] vector y, real sigma, real scale) {
  return mixwell_matern52(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_matern52_cov(array[] vector x, array[] vector y, real sigma, array[] real scale) {
  return mixwell_matern52(mixwell_distances(mixwell_points(x), mixwell_points(y), scale), sigma);
}

matrix mixwell_gp_periodic_cov(array[] real x, array[] real y, real sigma, real scale, real period) {
  matrix[size(x), size(y)] turns = mixwell_distances(mixwell_points(x), mixwell_points(y), period);
  return mixwell_exp_quad(2 * sin(pi() * turns) / scale, sigma);
}

matrix mixwell_gp_periodic_cov(array[] real x, real sigma, real scale, real period) {
  return mixwell_gp_periodic_cov(x, x, sigma, scale, period);
}

matrix mixwell_gp_dot_prod_cov(array[] real x, array[] real y, real sigma) {
  return square(sigma) + mixwell_points(x) * mixwell_points(y)';
}

matrix mixwell_gp_dot_prod_cov(array[] real x, real sigma) { return mixwell_gp_dot_prod_cov(x, x, sigma); }

matrix mixwell_gp_periodic_cov(array[] vector x, array[] vector y, real sigma, real scale, real period) {
  matrix[size(x), size(y)] turns = mixwell_distances(mixwell_points(x), mixwell_points(y), period);
  return mixwell_exp_quad(2 * sin(pi() * turns) / scale, sigma);
}

matrix mixwell_gp_periodic_cov(array[] vector x, real sigma, real scale, real period) {
  return mixwell_gp_periodic_cov(x, x, sigma, scale, period);
}

matrix mixwell_gp_dot_prod_cov(array[] vector x, array[] vector y, real sigma) {
  return square(sigma) + mixwell_points(x) * mixwell_points(y)';
}

matrix mixwell_gp_dot_prod_cov(array[] vector x, real sigma) { return mixwell_gp_dot_prod_cov(x, x, sigma); }
