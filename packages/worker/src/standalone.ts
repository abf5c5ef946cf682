// dist/worker.js: the worker as one file. Behind a launcher it runs from an install, which an upgrade may replace meanwhile.
import { workerMain } from "./main.ts";

void workerMain();
