// The codes of the notices after which the prepare steps run again, since what they installed is gone.
export const CONTAINER_REPLACED = "container_replaced";
export const MACHINE_REPLACED = "machine_replaced";
