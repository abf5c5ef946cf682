// The daemon. It is the only writer of journals, starts and watches workers, and serves the HTTP API.
export { supervisorMain } from "./main.ts";
