# The NoveltyTask paper's Detection_500 setting. Rows are for each class.
known: 100
novel: 100
train_rows: 500
detection_rows: 500
accommodation_rows: 500
