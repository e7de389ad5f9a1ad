"""Recognition: match a test image to a training image."""
