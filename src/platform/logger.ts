export type Level = 'info' | 'warn' | 'error';

export type Logger = (level: Level, message: string) => void;

/** Escapes control characters. Sensor names appear in messages, and must not move the cursor or start a new line. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function logLine(format: 'text' | 'json', level: Level, message: string): string {
  return format === 'json'
    ? `${JSON.stringify({ time: new Date().toISOString(), level, message })}\n`
    : `${level === 'info' ? '' : `${level}: `}${printable(message)}\n`;
}

/** Writes to standard error, which leaves standard output to results. */
export function stderrLogger(format: 'text' | 'json' = 'text'): Logger {
  return (level, message) => void process.stderr.write(logLine(format, level, message));
}
