# The NoveltyTask paper's base setting. Rows are for each class.
known: 100
novel: 100
train_rows: 500
detection_rows: 100
accommodation_rows: 500
