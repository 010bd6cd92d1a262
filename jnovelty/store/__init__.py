"""A model on disk. `folder` keeps its versions whole, and `contents` says what one holds."""
