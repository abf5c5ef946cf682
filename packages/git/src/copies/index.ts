// The ignored files that a workspace gets from the user's checkout: choosing, copying, relocating and freeing them.
export { changedCopies } from "./changes.ts";
export { freeCopies } from "./free.ts";
export { type CopyPlace, copiedPaths, interpreterDirectories } from "./manifest.ts";
export { adoptCopies, planCopies } from "./plan.ts";
export { isEnvironment } from "./python.ts";
export { startCopies } from "./start.ts";
export { relocateEnvironment } from "./variables.ts";
