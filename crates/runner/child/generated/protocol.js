export const ASK_TITLE = "muster:ask";
export const HALT_COMMAND = "muster-halt";
