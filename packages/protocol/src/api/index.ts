// The schemas of HTTP requests and responses, and the OpenAPI document.
export * from "./landing.ts";
export * from "./messages.ts";
export * from "./openapi.ts";
export * from "./queries.ts";
export * from "./reports.ts";
export * as routeSchemas from "./route-schemas.ts";
export * from "./steps.ts";
