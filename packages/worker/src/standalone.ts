// dist/worker.js: the remote worker. It is one file, because an upgrade may replace its install while it runs.
import { workerMain } from "./main.ts";

void workerMain();
