%% Erlang's side of actors.tell: one node sends, another counts. actors.py drives both.
-module(tell).
-export([receiver/1, sender/1]).

%% Prints its node name, then counts messages until its standard input closes.
receiver([Actors]) ->
    Counters = [spawn(fun() -> count(0) end) || _ <- lists:seq(1, list_to_integer(Actors))],
    persistent_term:put(counters, Counters),
    io:format("~s~n", [node()]),
    eof = io:get_line(""),
    halt().

%% Prints how many messages the receiver counted, and the seconds until it confirmed them.
sender([Receiver, MessagesText]) ->
    Messages = list_to_integer(MessagesText),
    Counters = erpc:call(list_to_atom(Receiver), persistent_term, get, [counters]),
    WarmUp = Messages div 10,
    flood(Counters, WarmUp),
    {Microseconds, Counted} = timer:tc(fun() -> flood(Counters, Messages) end),
    io:format("~b ~f~n", [Counted, Microseconds / 1.0e6]),
    halt().

count(Count) ->
    receive
        {take_count, Asker} ->
            Asker ! {count, Count},
            count(0);
        <<_:64/binary>> ->
            count(Count + 1)
    end.

flood(Counters, Messages) ->
    tell_in_turn(Counters, Counters, binary:copy(<<7>>, 64), Messages),
    [Counter ! {take_count, self()} || Counter <- Counters],
    lists:sum([receive {count, Count} -> Count end || _ <- Counters]).

tell_in_turn(_, _, _, 0) ->
    ok;
tell_in_turn([], All, Payload, Left) ->
    tell_in_turn(All, All, Payload, Left);
tell_in_turn([Counter | Rest], All, Payload, Left) ->
    Counter ! Payload,
    tell_in_turn(Rest, All, Payload, Left - 1).
