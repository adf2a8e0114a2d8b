"""Every private name of Ray that the driver uses. `capabilities` lists them."""
