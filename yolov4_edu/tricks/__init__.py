"""What the paper discusses and the released model leaves out."""
