export const MAX_STEER_CHARACTERS = 8192;
export const MAX_ATTACHMENT_BYTES = 32 * 1024;
export const MAX_COMMENTS = 100;
export const MAX_COMMENT_LINES = 200;
/** For all of a steer's comments together, with the lines that they quote. */
export const MAX_COMMENTS_BYTES = 64 * 1024;
/** For one steer or task. */
export const MAX_IMAGES = 8;
/** For an image as it is given, and as it is stored and sent. Eight of the latter fit every provider's request. */
export const MAX_IMAGE_FILE_BYTES = 32 * 1024 * 1024;
export const MAX_IMAGE_BYTES = 1280 * 1024;
/** How many undelivered steers a run holds before it refuses the next. */
export const MAX_WAITING_STEERS = 1000;
/** For the lists of files in events and receipts. */
export const MAX_FILES_LISTED = 1000;
export const MAX_LINE_BYTES = 8 * 1024 * 1024;
/** JSON can spend six bytes on one UTF-16 unit, so a piece of this length always fits a line. */
export const PIECE_LENGTH = 1024 * 1024;
export const DEFAULT_MAX_CONCURRENT_RUNS = 16;
export const MAX_ATTEMPTS = 16;

/** Input this soon after a question or a control appears is ignored, since it was meant for something else. */
export const INPUT_GUARD_MS = 500;

/** For remote workers: the heartbeat interval, and how many missed ones end the link and allow a new worker. */
export const HEARTBEAT_MS = 5000;
export const MAX_MISSED_HEARTBEATS = 3;
export const HEARTBEATS_BEFORE_RELAUNCH = 6;

/** For the runs that a run's agent starts: how many generations there may be, and how many runs in all of them. */
export const MAX_CHILD_DEPTH = 2;
export const MAX_CHILD_RUNS = 20;
