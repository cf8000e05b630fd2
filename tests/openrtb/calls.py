from floorcast.openrtb.floors import OpenRtbTranslation
from floorcast.protos import floors_pb2 as pb


def answer_openrtb(answer, settings, request):
    """What a gateway answers, given its `answer` to a serialised GetFloorsRequest."""
    translation = OpenRtbTranslation(request.SerializeToString(), settings)
    responses = [answer(native) for native in translation.requests]
    return pb.GetOpenRtbFloorsResponse.FromString(translation.response(responses))
