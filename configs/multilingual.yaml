# A frozen sentence encoder for over 50 languages: twice the default's arithmetic, and a 471 MB download.
encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2@e8f8c211226b894fcb81acc59f3b34ba3efd5f42
mend_typos: false   # a word of another language, or another ending, would pass for a typo
