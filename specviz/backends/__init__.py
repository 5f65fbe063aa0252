"""Three ways to run the target model's forward pass, behind the interface in `base`."""
