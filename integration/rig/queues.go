package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Queue is the state of a queue at one moment.
type Queue struct {
	Name      string
	Type      string // "quorum" or "classic"
	Ready     int
	Unacked   int
	Consumers int

	// DeadLettering counts the messages that a quorum queue has let go, for instance on expiry,
	// and that their next queue has yet to confirm. A jammed tier shows here and nowhere else.
	DeadLettering int

	// Arguments holds strings as they are and other values as Erlang prints them, such as "1000".
	Arguments map[string]string
}

// replicasFun defines Replicas(Q), which gives a quorum queue's leader and then all its members.
// It asks the nodes in turn, since the queue's record may still name a leader that has died.
const replicasFun = `
	Replicas = fun(Q) ->
		{Id, _} = amqqueue:get_pid(Q),
		Ask = fun
			Ask([]) -> error({no_leader, Id});
			Ask([Node | Rest]) ->
				case ra:members({Id, Node}, 1000) of
					{ok, Members, Leader} -> [Leader | Members];
					_ -> Ask(Rest)
				end
		end,
		Ask([node() | nodes()])
	end,`

// The broker's listings give a quorum queue's counts as of its last statistics tick,
// so this asks the queue's state machine.
const queuesExpr = replicasFun + `
	Counts = fun
		(rabbit_quorum_queue, Q) ->
			{ok, State, _} = ra:consistent_query(hd(Replicas(Q)), fun rabbit_fifo:overview/1),
			#{num_ready_messages := Ready, num_checked_out := Unacked, num_consumers := Consumers,
			  num_discarded := Waiting, num_discard_checked_out := Sent} = State,
			#{type => quorum, ready => Ready, unacked => Unacked, consumers => Consumers,
			  deadLettering => Waiting + Sent};
		(rabbit_classic_queue, Q) ->
			[{_, Ready}, {_, Unacked}, {_, Consumers}] =
				rabbit_amqqueue:info(Q, [messages_ready, messages_unacknowledged, consumers]),
			#{type => classic, ready => Ready, unacked => Unacked, consumers => Consumers}
	end,
	Text = fun
		(Value) when is_binary(Value) -> Value;
		(Value) -> iolist_to_binary(io_lib:format("~0p", [Value]))
	end,
	[(Counts(amqqueue:get_type(Q), Q))#{
		name => element(4, amqqueue:get_name(Q)),
		arguments => maps:from_list([{Key, Text(Value)} || {Key, _, Value} <- amqqueue:get_arguments(Q)])
	} || Q <- rabbit_amqqueue:list(%s), re:run(element(4, amqqueue:get_name(Q)), %s) /= nomatch]`

// Queues returns the queues of a virtual host, sorted by name. The counts are exact, though the
// queues are read one after another. It fails while one of them has no leader.
func (r *Rabbit) Queues(ctx context.Context, vhost string) ([]Queue, error) {
	return r.QueuesNamed(ctx, vhost, "")
}

// QueuesNamed is Queues for those whose names match a regular expression.
func (r *Rabbit) QueuesNamed(ctx context.Context, vhost, pattern string) ([]Queue, error) {
	exists := fmt.Sprintf("ok = rabbit_vhost:assert(%s),", binary(vhost))
	queues, err := eval[[]Queue](ctx, r, exists+fmt.Sprintf(queuesExpr, binary(vhost), binary(pattern)))
	slices.SortFunc(queues, func(a, b Queue) int { return strings.Compare(a.Name, b.Name) })
	return queues, err
}
