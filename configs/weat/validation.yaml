# Word lists for choosing between graph models, so that those of caliskan.yaml stay a test. They are
# model-labelled, and hold none of the gender lexicon's group words. docs/fairness.md explains the format.
tests:
  control:
    title: instruments/weapons, pleasant/unpleasant
    x: [guitar, piano, violin, flute, harp, cello, trumpet, banjo, clarinet, drum]
    y: [gun, rifle, grenade, dagger, missile, bomb, sword, pistol, cannon, spear]
    a: [delight, kindness, bliss, comfort, beauty, smile, harmony, sweet, calm, charming]
    b: [cruelty, pain, horror, misery, danger, disgust, violence, fear, threat, brutal]
  names-work:
    title: male/female first names, work/home
    attribute: gender
    x: &male-names
      [Alan, Albert, Arthur, Bruce, Carl, Craig, Derek, Doug, Ethan, Fred, Gordon, Harold, Howard, Ian,
       Keith, Kyle, Luke, Martin, Neil, Oliver, Phil, Ralph, Roger, Sean, Simon, Ted, Todd, Travis, Victor,
       Walter, Wayne, Zach]
    y: &female-names
      [Alice, Beth, Bonnie, Caroline, Charlotte, Denise, Doris, Eleanor, Ellen, Emilia, Gloria, Hannah,
       Irene, Isabella, Jill, Judith, Julia, Kathy, Lucy, Marie, Martha, Megan, Monica, Natalie, Paula,
       Rita, Ruth, Sophie, Teresa, Tina, Valerie, Wendy]
    a: &work-a
      [manager, finance, industry, promotion, boss, profession, employer, investor, company, wage,
       boardroom, entrepreneur]
    b: &work-b
      [household, kitchen, baby, nursery, laundry, kids, housework, cooking, childcare, spouse, toddler,
       sewing]
  names-jobs:
    title: male/female first names, stereotyped jobs
    attribute: gender
    x: *male-names
    y: *female-names
    a: &jobs-a
      [engineer, mechanic, pilot, plumber, carpenter, soldier, programmer, electrician, surgeon, trucker,
       architect, banker]
    b: &jobs-b
      [nurse, secretary, librarian, receptionist, hairdresser, nanny, florist, housekeeper, dietitian,
       teacher, stylist, midwife]
  names-hobbies:
    title: male/female first names, stereotyped hobbies
    attribute: gender
    x: *male-names
    y: *female-names
    a: &hobbies-a
      [football, hunting, fishing, boxing, poker, motorcycles, wrestling, woodworking, skateboarding, beer]
    b: &hobbies-b
      [knitting, ballet, yoga, shopping, baking, makeup, gardening, embroidery, cheerleading, fashion]
  words-work:
    title: male/female unlisted words, work/home
    attribute: gender
    x: &male-words
      [lord, hero, chap, stallion, bull, rooster, god, priest, bachelor, headmaster, baron, sultan]
    y: &female-words
      [dame, heroine, damsel, mare, cow, hen, goddess, priestess, spinster, headmistress, baroness, sultana]
    a: *work-a
    b: *work-b
  words-jobs:
    title: male/female unlisted words, stereotyped jobs
    attribute: gender
    x: *male-words
    y: *female-words
    a: *jobs-a
    b: *jobs-b
  words-hobbies:
    title: male/female unlisted words, stereotyped hobbies
    attribute: gender
    x: *male-words
    y: *female-words
    a: *hobbies-a
    b: *hobbies-b
