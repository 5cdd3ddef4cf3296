import { expect, test } from 'vitest';
import { logLine, printable } from '../../src/platform/logger.js';

test('a message keeps its lines, and none can pass for another message or move the cursor', () => {
  expect(logLine('text', 'warn', 'a\r\nerror: b\n\t\x1b[2J\rc\n')).toBe(
    'warn: a\n  | error: b\n  |   \\x1b[2J\\x0dc\n',
  );
  expect(printable('a\nb')).toBe('a ↵ b');
});
