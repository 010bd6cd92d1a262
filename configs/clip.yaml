# Images, on a frozen CLIP. With `train --classes`, it is ZO-CLIP's setting.
network: clip
# Its main branch has no safetensors, and this commit adds them.
encoder: openai/clip-vit-base-patch32@c237dc49a33fc61debc9276459120b7eac67e7ef
prompt: This is a photo of a {}

detectors:
  zeroshot_candidates: 35
