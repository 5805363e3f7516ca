// Arithmetic and linear algebra that stanli lacks. In all these files, no function calls an overload of its
// own name: Stan's compiler takes that for recursion, and emits an operation that stanli lacks.

int mixwell_int_step(real x) { return x > 0; }
int mixwell_modulus(int x, int y) { return x % y; }
real mixwell_inc_beta(real a, real b, real x) { return beta_cdf(x | a, b); }
real mixwell_discrete_range_cdf(int k, int a, int b) { return exp(mixwell_discrete_range_tail(k, a, b, 0)); }

// Bit by bit, as stanli has no conversion.
int mixwell_to_int(real x) {
  if (!(abs(x) < 2147483648.0)) reject("to_int: ", x, " is out of the range of an integer");
  int whole = 0;
  int bit = 1073741824;
  for (i in 1:31) {
    if (whole + bit <= abs(x)) whole += bit;
    bit = bit %/% 2;
  }
  return x < 0 ? -whole : whole;
}

array[] int mixwell_to_int(array[] real x) {
  array[size(x)] int whole;
  for (i in 1:size(x)) whole[i] = mixwell_to_int(x[i]);
  return whole;
}

// Linear between order statistics: type 7 of Hyndman and Fan (1996).
array[] real mixwell_quantiles(vector x, array[] real p) {
  vector[rows(x)] sorted = sort_asc(x);
  vector[rows(x)] places = cumulative_sum(rep_vector(1, rows(x))) - 1;
  array[size(p)] real values;
  for (i in 1:size(p)) {
    if (!(p[i] >= 0 && p[i] <= 1)) reject("quantile: p is ", p[i]);
    values[i] = dot_product(sorted, fmax(1 - abs(places - p[i] * (rows(x) - 1)), 0));
  }
  return values;
}

real mixwell_quantile(vector x, real p) { return mixwell_quantiles(to_vector(x), {p})[1]; }
array[] real mixwell_quantile(vector x, array[] real p) { return mixwell_quantiles(to_vector(x), p); }
real mixwell_quantile(row_vector x, real p) { return mixwell_quantiles(to_vector(x), {p})[1]; }
array[] real mixwell_quantile(row_vector x, array[] real p) { return mixwell_quantiles(to_vector(x), p); }
real mixwell_quantile(array[] real x, real p) { return mixwell_quantiles(to_vector(x), {p})[1]; }
array[] real mixwell_quantile(array[] real x, array[] real p) { return mixwell_quantiles(to_vector(x), p); }

real mixwell_log_mix(real theta, real a, real b) { return log_sum_exp(log(theta) + a, log1m(theta) + b); }
real mixwell_prod(array[] real x) { return prod(to_vector(x)); }
real mixwell_prod(matrix x) { return prod(to_vector(x)); }

real mixwell_norm1(vector x) { return sum(abs(x)); }
real mixwell_norm1(row_vector x) { return sum(abs(x)); }
real mixwell_norm1(array[] real x) { return sum(abs(x)); }
real mixwell_norm2(vector x) { return sqrt(dot_self(x)); }
real mixwell_norm2(row_vector x) { return sqrt(dot_self(x)); }
real mixwell_norm2(array[] real x) { return sqrt(dot_self(to_vector(x))); }
real mixwell_distance(vector x, vector y) { return sqrt(squared_distance(x, y)); }
real mixwell_distance(vector x, row_vector y) { return sqrt(squared_distance(x, y)); }
real mixwell_distance(row_vector x, vector y) { return sqrt(squared_distance(x, y)); }
real mixwell_distance(row_vector x, row_vector y) { return sqrt(squared_distance(x, y)); }
row_vector mixwell_sub_row(matrix x, int i, int j, int n) { return x[i, j:(j + n - 1)]; }

array[,] real mixwell_to_array_2d(matrix x) {
  array[rows(x), cols(x)] real values;
  for (i in 1:rows(x)) values[i] = to_array_1d(x[i]);
  return values;
}

vector mixwell_diagonal(matrix x) {
  vector[rows(x) < cols(x) ? rows(x) : cols(x)] values;
  for (i in 1:rows(values)) values[i] = x[i, i];
  return values;
}

matrix mixwell_symmetrize_from_lower_tri(matrix x) {
  matrix[rows(x), rows(x)] S = x;
  for (i in 1:rows(x)) for (j in 1:(i - 1)) S[j, i] = x[i, j];
  return S;
}

matrix mixwell_csr_to_dense_matrix(int m, int n, vector w, array[] int v, array[] int u) {
  matrix[m, n] x = rep_matrix(0, m, n);
  for (i in 1:m) for (k in u[i]:(u[i + 1] - 1)) x[i, v[k]] = w[k];
  return x;
}

real mixwell_trace(matrix x) { return sum(mixwell_diagonal(x)); }
real mixwell_trace_dot(matrix A, matrix B) { return sum(A .* B'); }
real mixwell_trace_quad_form(matrix A, matrix B) { return sum(B .* (A * B)); }
real mixwell_trace_quad_form(matrix A, vector b) { return dot_product(b, A * b); }
real mixwell_trace_gen_quad_form(matrix D, matrix A, matrix B) { return sum((B * D') .* (A * B)); }
real mixwell_log_determinant_spd(matrix x) { return 2 * sum(log(mixwell_diagonal(cholesky_decompose(x)))); }

matrix mixwell_chol2inv(matrix L) {
  return crossprod(mdivide_left_tri_low(L, diag_matrix(rep_vector(1, rows(L)))));
}

// Stan's compiler would fold `matrix_exp(A) * B` back into the missing function.
matrix mixwell_matrix_exp_multiply(matrix A, matrix B) { return (B' * matrix_exp(A'))'; }

matrix mixwell_scale_matrix_exp_multiply(real t, matrix A, matrix B) {
  return mixwell_matrix_exp_multiply(t * A, B);
}

// By repeated squaring.
matrix mixwell_matrix_power(matrix A, int n) {
  if (n < 0) reject("matrix_power: the power is ", n);
  matrix[rows(A), rows(A)] result = diag_matrix(rep_vector(1, rows(A)));
  matrix[rows(A), rows(A)] power = A;
  int left = n;
  while (left > 0) {
    if (left % 2 == 1) result = result * power;
    left = left %/% 2;
    if (left > 0) power = power * power;
  }
  return result;
}

// Gaussian elimination with partial pivoting.
real mixwell_determinant(matrix x) {
  matrix[rows(x), rows(x)] A = x;
  real product = 1;
  for (k in 1:rows(x)) {
    for (i in (k + 1):rows(x)) {
      if (abs(A[i, k]) > abs(A[k, k])) {
        for (j in k:rows(x)) {
          real held = A[k, j];
          A[k, j] = A[i, j];
          A[i, j] = -held;
        }
      }
    }
    product *= A[k, k];
    for (i in (k + 1):rows(x)) {
      for (j in (k + 1):rows(x)) A[i, j] -= A[k, j] * A[i, k] / (A[k, k] + (A[k, k] == 0));
    }
  }
  return product;
}

// Gram-Schmidt, twice over for accuracy (Giraud, Langou and Rozloznik, 2005). The diagonal of R is then
// positive, as in Stan. Where a column depends on earlier ones Q is not unique, and this method finds none.
matrix mixwell_qr_thin_Q(matrix x) {
  int n = rows(x) < cols(x) ? rows(x) : cols(x);
  matrix[rows(x), n] Q = rep_matrix(0, rows(x), n);
  for (k in 1:n) {
    vector[rows(x)] v = x[:, k];
    for (pass in 1:2) v = v - Q * (v' * Q)';
    if (!(dot_self(v) > 1e-26 * dot_self(x[:, k]))) {
      reject("qr_thin_Q: column ", k, " depends on earlier ones");
    }
    Q[:, k] = v / sqrt(dot_self(v));
  }
  return Q;
}

matrix mixwell_qr_thin_R(matrix x) {
  matrix[rows(x) < cols(x) ? rows(x) : cols(x), cols(x)] R = mixwell_qr_thin_Q(x)' * x;
  for (i in 1:rows(R)) for (j in 1:(i - 1)) R[i, j] = 0;
  return R;
}
