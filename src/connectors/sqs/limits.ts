// The quotas of the service, from the SQS API reference.

/** For one message with its attributes, and also for one batch. */
export const MAX_MESSAGE_BYTES = 1_048_576;
export const MAX_BATCH_ENTRIES = 10;
export const MAX_ATTRIBUTES = 10;
export const MAX_WAIT_SECONDS = 20;
export const MAX_DELAY_SECONDS = 900;
export const MAX_VISIBILITY_SECONDS = 43_200;
export const QUEUE_NAME = /^(?=.{1,80}$)[\w-]+(\.fifo)?$/;
export const GROUP_ID = /^[!-~]{1,128}$/;
