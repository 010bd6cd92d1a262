"""The public names: models, exports, the scikit-learn estimator and the functions on arrays."""
