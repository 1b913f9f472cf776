// A patient's name, phone and address: editing them, their history, and what is proposed for them.
import {get, send, withoutIdNumbers} from '../core/api.js';
import {dotted, when} from '../core/format.js';
import {say, t} from '../core/language.js';
import {redraw} from '../core/router.js';
import {hospitalName} from '../core/session.js';
import {action, ask, toast} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {aside, badge, button, card, folded, input, labelled, notice} from '../ui/widgets.js';

const DETAILS = {
  name: ['姓名', 'Name'],
  phone: ['联系电话', 'Phone'],
  address: ['住址', 'Address'],
};
const NAMES = Object.keys(DETAILS);

const KINDS = {
  change: ['修改联系方式', 'Details changed'],
  rename: ['修改姓名', 'Renamed'],
  dismissal: ['不采用', 'Dismissed'],
  with_record: ['随记录填写', 'Came with a record'],
  undated: ['没有日期', 'Undated'],
};

/** @param {string} patient */
export const detailsOf = (patient) => get(`/v1/patients/${patient}/details`);

/** @param {Row} reply */
function showOutcome({status, warnings}) {
  redraw();
  if (warnings.length) toast(warnings[0].message, 'warn');
  else toast(status === 'duplicate' ? t('没有改动', 'Nothing was changed') : t('已保存', 'Saved'));
}

/** @param {Row} details */
export function editDetailsButton(details) {
  const title = t('修改联系方式', 'Edit details');
  let {etag} = details;

  /** Only what was typed is sent, so saving again after a refusal undoes nobody else's change.
   * @param {Record<string, string>} typed */
  async function save({reason = '', ...typed}) {
    const changed = NAMES.filter((name) => (typed[name] ?? '') !== (details[name] ?? ''));
    if (!changed.length) return toast(t('没有改动', 'Nothing was changed'));
    try {
      showOutcome(
        await send('PATCH', `/v1/patients/${details.patient}`, {
          version: etag,
          params: {reason: withoutIdNumbers(reason)},
          json: Object.fromEntries(changed.map((name) => [name, typed[name] ?? ''])),
        }),
      );
    } catch (/** @type {any} */ error) {
      if (error.status === 412) {
        const now = await detailsOf(details.patient);
        const values = dotted(...NAMES.map((name) => now[name]));
        etag = now.etag;
        error.body.hint = t(
          `现在是：${values}。如仍要修改，请再保存一次。`,
          `They are now: ${values}. Save again if you still want your change.`,
        );
      }
      throw error;
    }
  }

  const boxes = () => [
    NAMES.map((name) =>
      labelled(
        say(DETAILS, name),
        input({name, value: details[name], inputmode: name === 'phone' ? 'tel' : null}),
      ),
    ),
    labelled(t('原因（可不填）', 'Reason (optional)'), input({name: 'reason'})),
  ];
  return button(title, () => ask(title, boxes(), save, 'primary'));
}

/** @param {Row} details @param {Row} proposal */
function proposalNotice(details, proposal) {
  const path = `/v1/patients/${details.patient}/proposals/${proposal.id}`;
  /** @param {string} answer */
  const settle = (answer) => send('POST', `${path}/${answer}`).then(showOutcome);
  const changes = () =>
    NAMES.filter((name) => proposal[name]).map((name) =>
      h(
        'p',
        '',
        say(DETAILS, name) + t('：', ': '),
        details[name] && [h('bdi', '', details[name]), ' → '],
        h('b', '', h('bdi', '', proposal[name])),
      ),
    );
  const caution = t(
    '姓名不同，可能是身份证号录错了。请先核实是不是同一个人。',
    'The name differs, so an ID number may have been mistyped. Check that this is the same person.',
  );
  const confirm = t('确认采用', 'Confirm');
  return notice(
    'warn',
    t('有待确认的患者信息', 'Details to confirm'),
    aside(dotted(hospitalName(proposal.hospital), proposal.time?.slice(0, 10))),
    changes(),
    proposal.name && h('p', '', caution),
    h(
      'div',
      'actions',
      proposal.name
        ? button(confirm, () => ask(confirm, changes(), () => settle('confirm')), 'small')
        : action(confirm, () => settle('confirm'), 'small'),
      action(t('不采用', 'Dismiss'), () => settle('dismiss'), 'small'),
    ),
  );
}

/** @param {Row} details */
export const proposalNotices = (details) =>
  details.proposals.map((/** @type {Row} */ proposal) => proposalNotice(details, proposal));

/** @param {Row} details */
export const detailsHistory = ({versions}) =>
  versions.length > 1 &&
  card(
    null,
    folded(
      t('联系方式的修改历史', 'History of the contact details'),
      table(
        [
          column(
            t('时间', 'Time'),
            ({time, kind}) => [
              time && h('span', 'figure', kind === 'with_record' ? time.slice(0, 10) : when(time)),
              aside(say(KINDS, kind)),
            ],
            'main',
          ),
          column(
            t('内容', 'Details'),
            (version) => [
              dotted(...NAMES.map((name) => version[name])),
              ' ',
              !version.in_force && badge('plain', t('未采用', 'Not applied')),
            ],
            'wide',
          ),
          column(t('机构', 'Hospital'), ({hospital, author}) => [
            hospitalName(hospital),
            aside(author),
          ]),
          column(t('原因', 'Reason'), ({reason}) => reason),
        ],
        [...versions].reverse(),
      ),
    ),
  );
