"""Speech encoders, speaker encoders and recognisers."""

import os

# oneDNN caches a few megabytes per distinct input length, for up to 1024 lengths, and all recordings differ in
# length. It reads these variables before its first matrix product.
for _variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_variable, "160")
