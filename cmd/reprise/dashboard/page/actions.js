import {address, call, nounOf, PARKED} from './api.js';
import {$, fill, h, plural, toast} from './dom.js';

// actions returns the buttons for a selection, of which the viewer has seen `count`.
export function actions(selection, count, {readOnly, changed, suffix = ''}) {
  // The limit keeps a change from taking more than was agreed to.
  const ask = operation => () => confirm(operation, {...selection, limit: count}, changed);
  return [
    h('a.button', {href: address('export', selection), download: ''}, 'Export'),
    !readOnly && [h('button.delete', {onclick: ask('delete')}, 'Delete' + suffix), h('button.primary.replay', {onclick: ask('replay')}, 'Replay' + suffix)],
  ];
}

function confirm(operation, selection, changed) {
  const dialog = $('confirm'), replay = operation === 'replay', noun = nounOf(selection.group), stop = new AbortController();
  const [verb, doing, done] = replay ? ['Replay', 'Replaying…', 'Replayed'] : ['Delete', 'Deleting…', 'Deleted'];
  const rate = h('input', {type: 'number', min: 1, max: 1e6, placeholder: 'No limit'});
  const go = h(replay ? 'button.primary.go' : 'button.danger.go', {}, verb);
  const cancel = h('button', {type: 'button', autofocus: true, onclick: () => dialog.close()}, 'Cancel');

  async function run(event) {
    event.preventDefault();
    go.disabled = rate.disabled = true;
    fill(go, doing);
    fill(cancel, 'Stop');
    try {
      const {count} = await call('POST', operation, {...selection, rate: rate.valueAsNumber || 0}, stop.signal);
      toast(`${done} ${plural(count, noun)}.`);
    } catch (error) {
      if (stop.signal.aborted) toast('Stopped. The rest stay where they were.');
      else toast(error.count ? `${done} ${plural(error.count, noun)}; ${error.message}` : `${verb} failed: ${error.message}`, true);
    }
    dialog.close();
    $('letter').close();
    changed();
  }

  const one = selection.limit === 1;
  fill(dialog, h('form', {onsubmit: run},
    h('h2', {}, `${verb} ${plural(selection.limit, noun)}?`),
    h('dl', {}, ['group', 'id', 'topic', 'error', 'cause'].filter(key => selection[key]).map(key => [h('dt', {}, key), h('dd.mono', {}, selection[key])])),
    h('p.muted', {}, !replay ? 'This cannot be undone. Export first to keep a copy.'
      : selection.group === PARKED ? 'A message that still has nowhere to go stays parked.'
      : one ? 'It goes back to this group alone, at attempt 1.' : 'They go back to this group alone, at attempt 1. The replay stops if they fail again.'),
    replay && !one && h('label', {}, 'Messages a second', rate),
    h('div.buttons', {}, cancel, go)));
  dialog.onclose = () => dialog.open || stop.abort();
  dialog.showModal();
}
