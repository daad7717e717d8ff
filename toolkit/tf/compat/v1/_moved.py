"""The top-level names of TensorFlow 1 that TensorFlow 2 moved or renamed, and their places in `toolkit.tf`."""

_WITHIN = {
    "debugging": "assert_greater_equal assert_less_equal assert_near assert_negative assert_non_negative "
    "assert_none_equal assert_positive check_numerics",
    "io": "FixedLenFeature FixedLenSequenceFeature VarLenFeature decode_csv decode_raw parse_single_example "
    "parse_single_sequence_example parse_tensor read_file serialize_tensor write_file",
    "linalg": "cholesky cholesky_solve cross global_norm qr svd trace",
    "math": "angle bincount ceil confusion_matrix conj count_nonzero cumprod digamma erf erfc expm1 floordiv floormod "
    "imag invert_permutation is_finite is_inf is_nan lgamma log log1p log_sigmoid logical_xor mod real reciprocal "
    "rint rsqrt segment_max segment_mean segment_min segment_prod segment_sum squared_difference "
    "unsorted_segment_max unsorted_segment_mean unsorted_segment_min unsorted_segment_prod unsorted_segment_sum",
    "random": "truncated_normal",
    "signal": "fft fft2d ifft ifft2d",
    "strings": "reduce_join regex_replace substr",
}

MOVED = {
    **{name: f"{module}.{name}" for module, names in _WITHIN.items() for name in names.split()},
    **{f"matrix_{name}": f"linalg.{name}" for name in ("band_part", "diag", "diag_part", "set_diag", "solve")},
    **{f"random_{name}": f"random.{name}" for name in ("gamma", "normal", "shuffle", "uniform")},
    **{f"string_{name}": f"strings.{name}" for name in ("join", "strip", "to_hash_bucket_fast", "to_number")},
    "arg_max": "argmax",
    "arg_min": "argmin",
    "diag": "linalg.tensor_diag",
    "diag_part": "linalg.tensor_diag_part",
    "div_no_nan": "math.divide_no_nan",
    "glorot_normal_initializer": "initializers.GlorotNormal",
    "glorot_uniform_initializer": "initializers.GlorotUniform",
    "lin_space": "linspace",
    "matrix_determinant": "linalg.det",
    "matrix_inverse": "linalg.inv",
    "matrix_transpose": "linalg.matrix_transpose",
    "matrix_triangular_solve": "linalg.triangular_solve",
    "orthogonal_initializer": "initializers.Orthogonal",
    "py_func": "numpy_function",
    "python_io": "io",
    "random_crop": "image.random_crop",
    "reverse_v2": "reverse",
    "self_adjoint_eig": "linalg.eigh",
    "set_random_seed": "random.set_seed",
    "sparse_tensor_dense_matmul": "sparse.sparse_dense_matmul",
    "sparse_tensor_to_dense": "sparse.to_dense",
    "variance_scaling_initializer": "initializers.VarianceScaling",
}
