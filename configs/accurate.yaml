# A larger frozen encoder: about eight times as slow as the default one, and a 438 MB download.
encoder: sentence-transformers/all-mpnet-base-v2
