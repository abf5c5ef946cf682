// A Slack thread for each run, in which people steer it and answer its questions.
export { runSlack } from "./bridge.ts";
