# The NoveltyTask paper's Detection_200 setting. Rows are for each class.
known: 100
novel: 100
train_rows: 500
detection_rows: 200
accommodation_rows: 500
