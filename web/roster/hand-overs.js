// The requests that the reader may answer, and those that their hospitals have sent.
import {get} from '../core/api.js';
import {count, NOTHING} from '../core/format.js';
import {t} from '../core/language.js';
import {href} from '../core/router.js';
import {coversSeveral, hasRole} from '../core/session.js';
import {patientLink, patientName} from '../patient/summary.js';
import {fill, h} from '../ui/dom.js';
import {paged} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {aside, badge, button, card, empty, heading, link, tabs} from '../ui/widgets.js';
import {
  answerButtons,
  askToAnswer,
  partyName,
  requestDetails,
  requestsToAnswer,
  requestText,
} from './requests.js';

const PAGE_ROWS = 100;

const requestColumn = () =>
  column(
    t('申请', 'Request'),
    (request) => [
      request.event === 'died' && [badge('warn', t('死亡', 'Death')), ' '],
      requestText(request),
      aside(requestDetails(request)),
    ],
    'wide',
  );

/** @param {Row[]} requests */
function toAnswer(requests) {
  if (!requests.length) return empty(t('没有待答复的申请', 'No request awaits your answer'));
  const boxes = new Map(
    requests.map((request) => [
      request,
      h('input', {type: 'checkbox', 'aria-label': patientName(request), onchange: showChosen}),
    ]),
  );
  const chosen = () => requests.filter((request) => boxes.get(request)?.checked);
  const all = h('input', {
    type: 'checkbox',
    onchange() {
      boxes.forEach((box) => (box.checked = all.checked));
      showChosen();
    },
  });
  const buttons = [
    button(t('同意所选', 'Accept chosen'), () => askToAnswer('accept', chosen()), 'small'),
    button(t('退回所选', 'Decline chosen'), () => askToAnswer('decline', chosen()), 'small'),
  ];
  function showChosen() {
    all.checked = chosen().length === requests.length;
    buttons.forEach((control) => (control.disabled = !chosen().length));
  }
  showChosen();
  const isMany = requests.length > 1;
  return [
    isMany &&
      h(
        'div',
        'actions tools',
        h('label', 'check', all, t('本页全选', 'All on this page')),
        buttons,
      ),
    table(
      [
        column(
          t('患者', 'Patient'),
          (request) => [
            h('span', 'check', isMany && boxes.get(request), patientLink(request)),
            aside(request.id_number),
          ],
          'main',
        ),
        coversSeveral() &&
          column(t('现管理机构', 'Now with'), ({from, from_name}) =>
            from ? partyName(from, from_name) : NOTHING,
          ),
        requestColumn(),
        column('', answerButtons, 'actions'),
      ],
      requests,
    ),
  ];
}

/** @param {Row[]} requests */
const sent = (requests) =>
  requests.length
    ? table(
        [
          column(
            t('患者', 'Patient'),
            (request) => [patientLink(request), aside(request.id_number)],
            'main',
          ),
          requestColumn(),
          column(t('状态', 'State'), () => badge('info', t('等待答复', 'Awaiting an answer'))),
          column(
            '',
            ({id}) => link(t('查看或作废', 'See or void'), href(`record/${id}`), 'button small'),
            'actions',
          ),
        ],
        requests,
      )
    : empty(
        t('没有等待答复的申请', 'None of your requests is waiting'),
        h('p', '', t('答复的结果在患者的历史记录里。', 'An answer is in the patient’s history.')),
      );

/** @param {Place} place */
export function handOversPage({part}) {
  const side = part === 'sent' ? 'sent' : 'to_answer';
  const totals = {to_answer: h('span', 'count'), sent: h('span', 'count')};
  /** @param {'to_answer' | 'sent'} which @param {Params} params */
  async function load(which, params) {
    const page = await (which === 'sent'
      ? get('/v1/transfers', {...params, side: which})
      : requestsToAnswer(params));
    fill(totals[which], count(page.total));
    return page;
  }
  // The bureau may answer every request, so a list of those sent would be the same list.
  const hasSides = hasRole('clinic');
  if (hasSides) load(side === 'sent' ? 'to_answer' : 'sent', {limit: 1}).catch(() => {});
  return [
    heading(
      t('患者交接', 'Hand-overs'),
      t(
        '接管其他机构的患者或报告其死亡，须经对方同意才生效。',
        'Taking over another hospital’s patient, or recording their death, needs its consent.',
      ),
    ),
    hasSides &&
      tabs(side, [
        ['to_answer', [t('待我答复', 'To answer'), totals.to_answer], href('transfers')],
        ['sent', [t('已发出', 'Sent'), totals.sent], href('transfers/sent')],
      ]),
    card(
      null,
      paged(
        (cursor) => load(side, {cursor, limit: PAGE_ROWS}),
        ({transfers}) => (side === 'sent' ? sent : toAnswer)(transfers),
      ),
    ),
  ];
}
