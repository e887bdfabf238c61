/** A failure that the user can put right. Its message holds the remedy, so it is shown without a stack. */
export class CliError extends Error {}
