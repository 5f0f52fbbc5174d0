"""Each turns (batch, samples) into one `[*feature_maps, scores]` per sub-discriminator."""
