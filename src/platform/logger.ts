export type Level = 'info' | 'warn' | 'error';

export type Logger = (level: Level, message: string) => void;

const LINE_END = /\r?\n/g;

/** `text` as one line, with no control characters. Sensor names appear in messages, and must not move the cursor. */
export function printable(text: string): string {
  return text
    .replace(LINE_END, ' ↵ ')
    .replace(/\p{Cc}/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

/** As `printable`, but keeps the lines. A bar marks each after the first, so that none can pass for a new message. */
export function printableLines(text: string): string {
  const lines = text.trimEnd().replaceAll('\t', '  ').split(LINE_END);
  return lines.map(printable).join('\n  | ');
}

export function logLine(format: 'text' | 'json', level: Level, message: string): string {
  return format === 'json'
    ? `${JSON.stringify({ time: new Date().toISOString(), level, message })}\n`
    : `${level === 'info' ? '' : `${level}: `}${printableLines(message)}\n`;
}

/** Writes to standard error, which leaves standard output to results. */
export function stderrLogger(format: 'text' | 'json' = 'text'): Logger {
  return (level, message) => void process.stderr.write(logLine(format, level, message));
}
