"""What a case is: its id, options, tensors and data, and which cases there are."""
