// A group's dead letters by cause. They are read only when the viewer does something.
import {actions} from './actions.js';
import {call, nounOf} from './api.js';
import {bar} from './charts.js';
import {ago, fill, h, number, plural, update} from './dom.js';
import {openLetter} from './message.js';

const OTHER = '(other causes)';

export function letters(group, readOnly, poll) {
  const noun = nounOf(group), opened = new Set();
  const [progress, tools, list, change] = [h('small'), h('div.buttons'), h('div'), h('span')];
  const stale = h('p.note.stale', {hidden: true}, change, h('button', {onclick: () => load(true)}, 'Refresh'));
  const field = h('select', {ariaLabel: 'Search by'}, [['error', 'Error'], ['id', 'ID'], ['topic', 'Topic']].map(([value, text]) => h('option', {value}, text)));
  const text = h('input', {type: 'search', name: 'search', placeholder: 'Search', ariaLabel: 'Search'});
  let filter = {}, scan, dead, turn = 0, drawn;

  const searching = () => Object.keys(filter).length > 0;
  const changed = () => { poll(); if (list.isConnected) load(true); };

  // The scan's request lasts until the end; meanwhile the page shows what has been read so far.
  async function load(afresh) {
    const mine = ++turn, query = {group, ...filter};
    const pause = ms => new Promise(done => setTimeout(done, ms));
    let latest;
    try {
      if (!afresh) latest = await call('GET', 'causes', query);
      if (afresh || latest.state === 'none' || latest.error) {
        show({state: 'running', total: 0, causes: []});
        const scanning = call('POST', 'scan', query);
        while (!(latest = await Promise.race([scanning, pause(200)]))) {
          if (mine !== turn) return;
          const partial = await call('GET', 'causes', query);
          if (mine === turn && partial.state === 'running') show(partial);
        }
      }
      for (; mine === turn && latest.state === 'running'; latest = await call('GET', 'causes', query)) {
        show(latest);
        await pause(300);
      }
    } catch (error) {
      latest = {state: 'done', total: 0, causes: [], error: error.message};
    }
    if (mine === turn) show(latest.state === 'none' ? {...latest, error: 'they were changed meanwhile'} : latest);
  }

  function show(latest) {
    scan = latest;
    const whole = scan.state === 'done' && !scan.error;
    fill(tools, whole && scan.total > 0 && actions({group, ...filter, all: true}, scan.total, {readOnly, changed, suffix: searching() ? ' these' : ' all'}));
    const shape = scan.causes.map(c => [c.cause, c.samples.length]).join();
    if (scan.state === 'running' && drawn?.shape === shape) {
      scan.causes.forEach((c, i) => update(drawn.counts[i], number(c.count))); // Leaves the rows clickable.
    } else {
      const counts = scan.causes.map(c => h('b.count', {}, number(c.count)));
      drawn = scan.state === 'running' ? {shape, counts} : null;
      fill(list, scan.causes.map((c, i) => cause(c, counts[i], whole)), whole && scan.total === 0 && (searching()
        ? h('p.empty', {}, h('b', {}, 'Nothing matches'), 'An error matches in part, an ID in full, and a topic as a pattern.')
        : h('p.empty', {}, h('b', {}, `No ${noun}s`), 'Nothing here needs your attention.')));
    }
    count(dead);
  }

  function cause(c, figure, whole) {
    const details = h('details.cause', {open: opened.has(c.cause), ontoggle: () => details.open ? opened.add(c.cause) : opened.delete(c.cause)},
      h('summary', {}, figure, h('span.what', {}, h('span.mono', {}, c.cause), h('small', {}, `Latest ${ago(c.newest)} · first ${ago(c.oldest)}`)), bar(c.count / scan.total, 'width')),
      h('div.samples', {},
        h('div.head', {}, h('small', {}, c.count > c.samples.length ? `The oldest ${c.samples.length}. Search or export for the rest.` : 'Oldest first'),
          whole && c.cause !== OTHER && h('div.buttons', {}, actions({group, ...filter, cause: c.cause}, c.count, {readOnly, changed, suffix: ' ' + number(c.count)}))),
        c.samples.map(s => h('button.sample', {onclick: () => openLetter(group, s, {readOnly, changed})},
          h('span.mono.id', {}, s.id || '(no ID)'), h('span.mono', {}, s.topic), h('span.muted', {}, plural(s.attempts, 'attempt')), h('span.muted.num', {}, ago(s.dead_at))))));
    if (scan.causes.length === 1) details.open = true;
    return details;
  }

  // count is told the live number, and offers a refresh when that differs from the scan's.
  function count(now) {
    dead = now;
    if (!scan) return;
    const running = scan.state === 'running';
    update(progress, running ? `Reading… ${number(scan.total)}${dead >= scan.total && !searching() ? ' of ' + number(dead) : ''}`
      : scan.error ? 'Incomplete' : `${plural(scan.total, noun)}${searching() ? ' found' : ''}, read ${ago(scan.ended)}`);
    stale.hidden = running || !scan.error && (searching() || dead === undefined || dead === scan.total);
    stale.classList.toggle('failed', !!scan.error);
    update(change, scan.error ? `They could not be read: ${scan.error}` : `The count is now ${number(dead ?? 0)}.`);
  }

  function search(event) {
    event.preventDefault();
    filter = text.value.trim() ? {[field.value]: text.value.trim()} : {};
    load(true);
  }

  load(false);
  return {
    element: h('section.card.flush', {},
      h('div.head', {}, h('div', {}, h('h2', {}, 'By cause'), progress), h('form', {onsubmit: search}, field, text, h('button', {}, 'Find')), tools), stale, list),
    count,
    leave() { turn++; },
  };
}
