// One message, with its payload and its attempts.
import {actions} from './actions.js';
import {call, PARKED} from './api.js';
import {$, clock, duration, fill, h, number, plural} from './dom.js';

export async function openLetter(group, sample, options) {
  const drawer = $('letter'), body = h('div.body', {}, h('p.empty', {}, 'Looking for the message…')), tools = h('div.buttons');
  fill(drawer, h('div.head', {}, h('div', {}, h('small', {}, group === PARKED ? 'Parked message' : `Dead letter in ${group}`), h('h2.mono', {}, sample.id || '(no ID)')),
    h('button.quiet', {onclick: () => drawer.close(), ariaLabel: 'Close'}, '✕')), body, tools);
  drawer.onclick = event => event.target === drawer && drawer.close();
  drawer.showModal();
  try {
    const letter = await call('GET', 'letter', {group, id: sample.id, dead_at: sample.dead_at});
    const facts = pairs => h('dl', {}, pairs.map(([name, value]) => [h('dt', {}, name), h('dd.mono', {}, value)]));
    const metadata = Object.entries(letter.metadata ?? {});
    fill(body, facts([['Topic', letter.topic], ['Given up', clock(letter.dead_at)]]),
      h('h3', {}, 'Payload', h('small', {}, `${letter.format === 'json' ? 'JSON' : letter.format}, ${plural(letter.bytes, 'byte')}`)),
      h('pre', {tabIndex: 0}, letter.format === 'json' ? json(letter.payload) : letter.payload || '(empty)'),
      letter.shown < letter.bytes && h('small', {}, `The first ${number(letter.shown)} bytes. The export has them all.`),
      metadata.length > 0 && [h('h3', {}, 'Metadata'), facts(metadata)],
      h('h3', {}, 'Attempts', h('small', {}, number(letter.attempts))), timeline(letter.history ?? []));
    fill(tools, actions({group, id: letter.id, dead_at: letter.dead_at}, 1, options));
  } catch (error) {
    fill(body, h('p.note.failed', {}, error.message));
  }
}

function timeline(history) {
  return h('ol.timeline', {}, history.map((failure, i) => {
    const before = history[i - 1], skipped = before ? failure.attempt - before.attempt - 1 : 0;
    return [
      skipped > 0 && h('li.skipped', {}, h('small', {}, `${plural(skipped, 'attempt')} not recorded`)),
      h('li', {}, h('div.head', {}, h('b', {}, failure.attempt ? `Attempt ${failure.attempt}` : 'Not delivered'),
        h('small', {title: clock(failure.at)}, before ? duration(Math.max(0, new Date(failure.at) - new Date(before.at))) + ' later' : clock(failure.at))),
      failure.error === before?.error ? h('small', {}, 'The same error') : h('p.mono.error', {}, failure.error)),
    ];
  }));
}

// json indents token by token. Parsing would round large numbers and drop repeated keys.
function json(text) {
  let depth = 0;
  const line = () => '\n' + '  '.repeat(Math.min(depth, 16));
  return (text.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/gs) ?? []).map((token, i, all) => {
    switch (token) {
      case '{': case '[': depth++; return token + line();
      case '}': case ']': depth--; return line() + token;
      case ',': return token + line();
      case ':': return ': ';
      default: return h(all[i + 1] === ':' ? 'span' : token[0] === '"' ? 'span.string' : 'span.literal', {}, token);
    }
  });
}
