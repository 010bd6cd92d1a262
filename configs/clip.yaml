# Images, on a frozen CLIP. With `train --classes`, it is ZO-CLIP's setting.
network: clip
encoder: openai/clip-vit-base-patch32
prompt: This is a photo of a {}

detectors:
  zeroshot_candidates: 35
